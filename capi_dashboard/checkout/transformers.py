"""What one kustomization does to its objects, in Kustomize's order."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from capi_dashboard.checkout.documents import embedded_documents, is_encrypted, read_documents
from capi_dashboard.checkout.files import Checkout
from capi_dashboard.checkout.patches import PatchError, merged, operated
from capi_dashboard.checkout.refusals import Cause, Refusal
from capi_dashboard.checkout.resources import Affix, Resource
from capi_dashboard.checkout.selecting import may_be_selected, named_by, targeted
from capi_dashboard.checkout.values import MISSING, Value

_NAME, _NAMESPACE = ("metadata", "name"), ("metadata", "namespace")
_HARMLESS = ("ImageTagTransformer", "LabelTransformer", "HashTransformer")
# The transformers that `configurations` can point at more fields of a custom resource.
_CONFIGURABLE = ("namePrefix", "nameSuffix", "namespace", "replicas", "images", "commonAnnotations")


class NameReference(NamedTuple):
    """Kustomize renames the field at `steps` of a `kind` along with the `referent` that it names."""

    kind: str
    steps: tuple[str, ...]
    referent: str


class Transformers:
    def __init__(self, checkout: Checkout, folder: Path, kustomization: Value) -> None:
        self._checkout, self._folder, self._kustomization = checkout, folder, kustomization
        self._resources: list[Resource] = []

    def apply(self, resources: list[Resource]) -> list[Resource]:
        if not resources:
            return []
        self._resources, listed = list(resources), self._kustomization.at
        for entry in listed("patchesStrategicMerge").items:
            self._patch(Value({"path" if is_path(entry) else "patch": entry}, entry.places))
        for entry in listed("patches").items:
            self._patch(entry)
        self._resources = [self._labelled(self._renamed(each)) for each in self._undeleted()]
        for entry in listed("patchesJson6902").items:
            self._patch(entry)
        try:
            self._doubt_the_rest()
        except Refusal as refusal:
            self._resources = [each.doubting((), refusal) for each in self._resources]
        return self._undeleted()

    def _undeleted(self) -> list[Resource]:
        return [each for each in self._resources if each.value is not MISSING]

    def name_references(self) -> Iterator[NameReference]:
        for configuration in self._configurations():
            for referent in configuration.at("nameReference").items:
                for spec in referent.at("fieldSpecs").items:
                    steps = tuple(spec.text("path").removesuffix("/name").split("/"))
                    yield NameReference(spec.text("kind"), (*steps, "name"), referent.text("kind"))

    def _patch(self, entry: Value) -> None:
        target, resources = entry.at("target"), self._resources
        targets = targeted(target, resources) if isinstance(target.content, dict) else None
        if targets == []:
            return
        try:
            documents = self._read(entry.at("path") if entry.text("path") else entry.at("patch"))
        except Refusal as refusal:
            for index in targets or self._may_be_patched(entry):
                resources[index] = resources[index].doubting((), refusal)
            return
        for patch in documents:
            for index in targets or named_by(patch, resources):
                resources[index] = self._patched(resources[index], patch, entry)

    def _may_be_patched(self, entry: Value) -> list[int]:
        """By a patch that has no target, and cannot be read."""
        file = self._checkout.resolve(self._folder / entry.text("path"))
        text = entry.text("patch") or (file and self._checkout.read(file))
        return [index for index, each in enumerate(self._resources) if not text or each.kind in text]

    def _patched(self, resource: Resource, patch: Value, entry: Value) -> Resource:
        if resource.value is MISSING:
            return resource
        file = patch.places[0].file
        if is_encrypted(self._checkout.read(file)):
            resource = resource.doubting(
                (), Refusal(Cause.ENCRYPTED, "A patch is encrypted with SOPS.", file)
            )
        # Another entry may give the same file to another kind.
        if entry.text("path") or ("target" in entry.fields and entry.text("target", "kind") != resource.kind):
            resource = replace(resource, has_wide_patch=True)
        if isinstance(patch.content, list):
            try:
                return resource.changed_to(operated(resource.value, patch))
            except PatchError as error:
                return resource.doubting((), Refusal(Cause.UNREADABLE, f"A patch fails: {error}.", file))
        if schema := self._kustomization.at("openapi").places:
            message = "The kustomization's own schema decides how a patch is merged."
            resource = resource.doubting(
                ("spec", "topology"), Refusal(Cause.UNSUPPORTED, message, schema[0].file)
            )
        if (value := merged(resource.value, patch)) is not MISSING:
            renames = entry.at("options", "allowNameChange").content is True
            for steps in (("apiVersion",), ("kind",), _NAMESPACE, *(() if renames else (_NAME,))):
                value = value.with_field(steps, resource.value.at(*steps))
        return resource.changed_to(value)

    def _renamed(self, resource: Resource) -> Resource:
        if namespace := self._kustomization.text("namespace"):
            resource = resource.changed_to(resource.value.with_field(_NAMESPACE, Value(namespace)))
        prefix, suffix = self._kustomization.text("namePrefix"), self._kustomization.text("nameSuffix")
        if not (prefix or suffix):
            return resource
        renamed = resource.changed_to(
            resource.value.with_field(_NAME, Value(prefix + resource.name + suffix))
        )
        return replace(renamed, affixes=(*resource.affixes, Affix(prefix, suffix, self._folder)))

    def _labelled(self, resource: Resource) -> Resource:
        """A later patch may select by these."""
        given = self._kustomization.at
        labels = [*(each.at("pairs") for each in given("labels").items), given("commonLabels")]
        for section, groups in (("labels", labels), ("annotations", [given("commonAnnotations")])):
            for key, value in (pair for group in groups for pair in group.fields.items()):
                steps = "metadata", section, key
                message = f"The kustomization sets {key} on all of its objects."
                resource = resource.changed_to(resource.value.with_field(steps, Value.of(value.data)))
                resource = resource.doubting(steps, Refusal(Cause.SHARED, message, value.places[0].file))
        return resource

    def _doubt_the_rest(self) -> None:
        listed = self._kustomization.at
        for entry in listed("replacements").items:
            for document in self._read(entry.at("path")) if entry.text("path") else [entry]:
                for replacement in document.items or [document]:
                    self._doubt_replacement(replacement)
        for variable in listed("vars").items:
            path = variable.text("fieldref", "fieldpath") or variable.text("fieldref", "fieldPath")
            if (steps := _field_steps(path)) not in (_NAME, _NAMESPACE):
                self._doubt(variable.at("objref"), steps, "A Kustomize variable copies", variable)
        for configuration in self._configurations():
            for spec in (each for key in _CONFIGURABLE for each in configuration.at(key).items):
                if (steps := tuple(spec.text("path").split("/"))) not in (_NAME, _NAMESPACE):
                    self._doubt(spec, steps, "A Kustomize transformer sets", spec)
        for entry in listed("transformers").items:
            for plugin in self._read(entry):
                self._run_plugin(plugin)

    def _run_plugin(self, plugin: Value) -> None:
        kind = plugin.text("kind")
        if kind in ("PatchTransformer", "PatchJson6902Transformer"):
            self._patch(plugin)
        elif kind == "ReplacementTransformer" and not any(
            each.text("path") for each in plugin.at("replacements").items
        ):
            for replacement in plugin.at("replacements").items:
                self._doubt_replacement(replacement)
        elif kind not in _HARMLESS:
            message = f"The transformer {kind} may change any field."
            raise Refusal(Cause.UNSUPPORTED, message, plugin.places[0].file)

    def _doubt_replacement(self, replacement: Value) -> None:
        source = replacement.at("source")
        if (steps := _field_steps(source.text("fieldPath"))) not in (_NAME, _NAMESPACE):
            self._doubt(source, steps, "A Kustomize replacement copies", replacement)
        if source.text("kind") and not source.text("name"):
            self._doubt_second_source(source)
        for target in replacement.at("targets").items:
            for path in target.at("fieldPaths").items or [MISSING]:
                self._doubt(
                    target.at("select"), _field_steps(path.text()), "A Kustomize replacement sets", target
                )

    def _doubt_second_source(self, source: Value) -> None:
        """Kustomize fails once a new template makes it two."""
        message = f"A Kustomize replacement needs there to be one {source.text('kind')}. Name its source."
        refusal = Refusal(Cause.SUBSTITUTION, message, source.places[0].file)
        if len(matches := targeted(source, self._resources)) > 1:
            for index in matches:
                self._resources[index] = self._resources[index].doubting((), refusal)

    def _doubt(self, selector: Value, steps: tuple[str, ...], what: str, written: Value) -> None:
        field = ".".join(steps).replace(".[", "[")
        refusal = Refusal(Cause.SUBSTITUTION, f"{what} {field}.", written.places[0].file)
        self._resources = [
            each.doubting(steps, refusal) if may_be_selected(selector, each) else each
            for each in self._resources
        ]

    def _configurations(self) -> Iterator[Value]:
        for entry in self._kustomization.at("configurations").items:
            if file := self._checkout.resolve(self._folder / entry.text()):
                yield from read_documents(self._checkout, file).values

    def _read(self, entry: Value) -> list[Value]:
        """The documents of a file that the entry names, or those that it holds."""
        if entry is MISSING:
            return []
        if entry.fields or entry.items:
            return [entry]
        if not is_path(entry):
            return embedded_documents(entry).whole()
        if not (file := self._checkout.resolve(self._folder / entry.text())):
            raise Refusal(Cause.OUTSIDE, f"{entry.text()} leads out of the checkout.", entry.places[0].file)
        return read_documents(self._checkout, file).whole()


def is_path(entry: Value) -> bool:
    return bool(entry.text()) and not re.search(r"\n|: |^\s*[\[{]", entry.text())


def _field_steps(path: str) -> tuple[str, ...]:
    """Such as spec.variables.[name=image].value, or metadata.annotations.[a.b/c]."""
    steps = []
    for part in re.findall(r"\[[^\]]*\]|(?:\\\.|[^.\[])+", path or "metadata.name"):
        key, is_match, name = part.strip("[]").replace("\\.", ".").partition("=")
        is_one_item = key == "name" and is_match and re.fullmatch(r"[\w-]+", name)
        steps.append(f"[{name}]" if is_one_item else "*" if is_match or key.isdecimal() else key)
    return tuple(steps)
