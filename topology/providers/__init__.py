"""One declarative profile per kind of infrastructure pool, and per kind of control plane."""

from topology.providers.loading import BUILT_IN, ProfileError, Profiles, load_profiles
from topology.providers.profile import Profile

__all__ = ["BUILT_IN", "Profile", "ProfileError", "Profiles", "load_profiles"]
