"""An AWS pool's bootstrap data. An edit of its config reaches the Secret only when the join token rotates.

A real token also rotates when there is no edit to carry. This one does not, so that a World can come to rest.
"""

from capi_dashboard.demo import cloud, keys
from capi_dashboard.demo.objects import Object, annotate, annotations, created, get, put
from capi_dashboard.demo.world import World

TOKEN = "spec.joinConfiguration.discovery.bootstrapToken.token"


def config_of(world: World, pool: Object | None) -> Object | None:
    return world.follow(get(pool, "spec.template.spec.bootstrap.configRef"))


def user_data(config: Object | None) -> str:
    """A digest of what the Secret holds."""
    return annotations(config).get(keys.USER_DATA, "") if config else ""


def run(world: World, infra_pool: Object) -> None:
    config = config_of(world, world.controller(infra_pool))
    if not config:
        return
    due = annotations(infra_pool).get(keys.ROTATES_AT)
    if not user_data(config) or (due and world.reached(due)):
        rotate(world, config)
        due = None
    elif not due and user_data(config) != cloud.digest(config["spec"]):
        due = world.next_tick(created(config), world.pace.resync).isoformat()
    with world.edit(infra_pool) as edited:
        annotate(edited, keys.ROTATES_AT, due)


def rotate(world: World, config: Object) -> None:
    with world.edit(config) as edited:
        put(edited, TOKEN, f"{world.suffix(6)}.{world.suffix(16)}")
        annotate(edited, keys.USER_DATA, cloud.digest(edited["spec"]))
