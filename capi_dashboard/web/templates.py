"""Django's templates, with shortcuts for the steps that a page takes thousands of times.

Each shortcut handles the plain case and hands any other to Django, so the output is the same.
"""

from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.template import Context, Origin, Template, TemplateDoesNotExist
from django.template.base import (
    FilterExpression,
    Lexer,
    Node,
    NodeList,
    Parser,
    Token,
    Variable,
    VariableDoesNotExist,
    VariableNode,
    render_value_in_context,
)
from django.template.defaulttags import CycleNode, IfChangedNode, URLNode
from django.template.loader import get_template
from django.template.loader_tags import BlockNode, ExtendsNode, IncludeNode
from django.template.loaders import base, cached
from django.urls import reverse
from django.utils.safestring import SafeString

from pools.web.links import route_url

_NOT_PLAIN = object()
_KEEPS_STATE = (BlockNode, CycleNode, ExtendsNode, IfChangedNode)


class _Lookup(Variable):
    """Django tries each step of `a.b.0` as a key, an attribute and an index, with an exception between."""

    lookups: tuple[str, ...]

    def resolve(self, context: Any) -> Any:
        name, *steps = self.lookups
        for layer in reversed(context.dicts):
            if name in layer:
                value = layer[name]
                break
        else:
            raise VariableDoesNotExist(name)
        for step in steps:
            if value is _NOT_PLAIN or callable(value):
                return super().resolve(context)
            value = _step(value, step)
        return super().resolve(context) if value is _NOT_PLAIN or callable(value) else value


def _step(value: Any, step: str) -> Any:
    if type(value) is dict:
        return value.get(step, _NOT_PLAIN)
    if isinstance(value, (tuple, list, str)):
        if step.isdecimal():
            if int(step) >= len(value):
                raise VariableDoesNotExist(step)
            return value[int(step)]
    elif hasattr(value, "__getitem__"):
        return _NOT_PLAIN
    try:
        return getattr(value, step)
    except ObjectDoesNotExist:
        return _NOT_PLAIN
    except AttributeError:
        if hasattr(type(value), step):
            return _NOT_PLAIN
        raise VariableDoesNotExist(step) from None


class _Value(VariableNode):
    """Text and whole numbers need no time zone and no local format."""

    def render_annotated(self, context: Context) -> str:
        value = self.filter_expression.resolve(context)
        kind = type(value)
        if kind is str and context.autoescape:
            return escape(value)
        if kind is SafeString or kind is int:
            return str(value)
        return render_value_in_context(value, context)


class _Include(IncludeNode):
    """A part with a fixed name is found once, and not again for each row."""

    @cached_property
    def _nodes(self) -> NodeList | None:
        name = self.template.var
        if (
            not isinstance(name, str)
            or name.startswith(".")
            or self.template.filters
            or self.isolated_context
        ):
            return None
        nodes: NodeList = self.origin.loader.engine.get_template(name).nodelist  # type: ignore[union-attr]
        return None if any(map(nodes.get_nodes_by_type, _KEEPS_STATE)) else nodes

    def render(self, context: Context) -> SafeString:
        if self._nodes is None:
            return super().render(context)
        context.dicts.append({name: each.resolve(context) for name, each in self.extra_context.items()})
        try:
            return self._nodes.render(context)
        finally:
            context.dicts.pop()


class _Url(URLNode):
    """The address of a route without arguments depends only on the path prefix."""

    def render(self, context: Context) -> str:
        return escape(route_url(self.view_name.var))


def _shortened(value: Any) -> Any:
    plain = isinstance(value, Variable) and value.lookups and not value.translate
    return _Lookup(str(value)) if plain else value


class _Parser(Parser):
    def compile_filter(self, token: str) -> FilterExpression:
        expression = super().compile_filter(token)
        expression.var = _shortened(expression.var)
        expression.filters = [
            (function, [(is_variable, _shortened(each)) for is_variable, each in arguments])
            for function, arguments in expression.filters
        ]
        return expression

    def extend_nodelist(self, nodelist: NodeList, node: Node, token: Token) -> None:
        if type(node) is VariableNode:
            node = _Value(node.filter_expression)
        elif type(node) is IncludeNode:
            node = _Include(
                node.template, extra_context=node.extra_context, isolated_context=node.isolated_context
            )
        elif (
            type(node) is URLNode and isinstance(node.view_name.var, str) and len(token.split_contents()) == 2
        ):
            node = _Url(node.view_name, [], {}, None)
        super().extend_nodelist(nodelist, node, token)


class _Template(Template):
    def compile_nodelist(self) -> NodeList:
        tokens, engine = Lexer(self.source).tokenize(), self.engine
        return _Parser(tokens, engine.template_libraries, engine.template_builtins, self.origin).parse()


class _Compiler(base.Loader):
    def get_template(self, template_name: str, skip: list[Origin] | None = None) -> Template:
        for origin in self.get_template_sources(template_name):
            if origin not in (skip or ()):
                try:
                    source = self.get_contents(origin)  # type: ignore[attr-defined]
                except TemplateDoesNotExist:
                    continue
                return _Template(source, origin, template_name, self.engine)
        raise TemplateDoesNotExist(template_name)


class Loader(cached.Loader, _Compiler):
    """Compiles each template once, with the shortcuts."""


def warm_up() -> None:
    """Compiles before the web processes fork, so that nobody's first pages wait for it."""
    reverse("fleet")  # Compiles every route.
    for folder in map(Path, settings.TEMPLATES[0]["DIRS"]):
        for file in folder.rglob("*.html"):
            get_template(file.relative_to(folder).as_posix())
