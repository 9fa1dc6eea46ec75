"""Makes one change in a checkout, whole or not at all."""

from capi_dashboard.checkout.changes import ObjectEdit, WaitingChange
from capi_dashboard.checkout.copying import add_copy, with_possible_names
from capi_dashboard.checkout.files import Checkout, FileChange
from capi_dashboard.checkout.finding import require
from capi_dashboard.checkout.locating import Locator
from capi_dashboard.checkout.refusals import Cause, Elsewhere, Refusal
from capi_dashboard.checkout.resources import Resource
from capi_dashboard.checkout.setting import make_equal, wanted_data
from capi_dashboard.checkout.workspace import Workspace


def apply_change(
    checkout: Checkout, locator: Locator, change: WaitingChange, *, dry_run: bool
) -> list[FileChange]:
    """Empty if the checkout has the change already. Raises Refusal or Elsewhere."""
    locator.require_right_checkout(change)
    workspace, folder = Workspace(checkout, locator, change), None
    try:
        with checkout.whole_change():
            folder = workspace.root.folder
            # A new template comes before the pool that will name it.
            edits = sorted(with_possible_names(workspace, change.edits), key=lambda each: not each.copy_of)
            files = [_make(workspace, each).manifest.file for each in edits]
            locator.require_ours(change, files)
            if not dry_run:
                checkout.write()
            return checkout.staged()
    except Refusal as refusal:
        if refusal.cause is Cause.NOT_FOUND and not locator.is_same_repository(change):
            raise Elsewhere(str(refusal)) from None
        paths = [folder, *refusal.files] if folder else []
        if paths and not any(each.is_relative_to(checkout.folder) for each in paths):
            raise Elsewhere(f"It belongs in {checkout.name(paths[-1])}, outside this folder.") from None
        raise


def _make(workspace: Workspace, edit: ObjectEdit) -> Resource:
    if any("${" in str(each.after) for each in edit.changes):
        raise Refusal(Cause.SUBSTITUTION, "A new value holds ${, which Flux could fill in from a Secret.")
    if edit.copy_of:
        return add_copy(workspace, edit, edit.copy_of)
    resource = require(workspace.build(edit.kind), workspace.root, edit, edit.name)
    make_equal(workspace, edit, wanted_data(workspace, resource, edit))
    return resource
