from allauth.account.auth_backends import AuthenticationBackend
from django.contrib.auth.models import User

from pools.access.plain_sql import enabled_account


class Backend(AuthenticationBackend):  # type: ignore[misc]
    def get_user(self, user_id: int) -> User | None:
        return enabled_account(user_id)
