"""Names each old value that no target has, since that is often a typing mistake."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from pools.actions.planning.plan import Guard
from pools.campaigns.models import CampaignStep
from pools.campaigns.new_values import NewValues
from pools.campaigns.values import as_texts, in_words, values_in
from pools.fleet.contents import Fleet


def unmatched_guards(values: NewValues, steps: Iterable[CampaignStep], fleet: Fleet) -> Iterator[Guard]:
    """`fleet` is the caller's scope."""
    taken = {each for step in steps for each in as_texts(step.params.get("from", {})).items()}
    known = values_in(fleet)
    for key, pairs in values.pairs.items():
        for old in (each for each in pairs if (key, each) not in taken):
            if old in known[key]:
                message = f"No step changes the {in_words(key)} {old}, though something in your scope has it."
            else:
                near = get_close_matches(old, known[key], 1, 0.8)
                hint = f" Did you mean {near[0]}?" if near else ""
                message = f"Nothing that you can see has the {in_words(key)} {old}.{hint}"
            yield Guard("no-match", "warn", message)
