"""Django's templates, with shortcuts for the steps that a page takes thousands of times.

Each shortcut handles the plain case and hands any other to Django, so the output is the same.
"""

from functools import cached_property
from html import escape
from typing import Any

from django.template import Context, Origin, Template, TemplateDoesNotExist
from django.template.base import (
    FilterExpression,
    Lexer,
    Node,
    NodeList,
    Parser,
    Token,
    Variable,
    VariableNode,
    render_value_in_context,
)
from django.template.defaulttags import CycleNode, IfChangedNode
from django.template.loader_tags import BlockNode, ExtendsNode, IncludeNode
from django.template.loaders import base, cached
from django.utils.safestring import SafeString

_MISSING = object()
_KEEPS_STATE = (BlockNode, CycleNode, ExtendsNode, IfChangedNode)


class _Expression(FilterExpression):
    """Django tries each step of `a.b.c` as a key first, and raises an exception to learn that it is not."""

    def __init__(self, token: str, parser: Parser) -> None:
        super().__init__(token, parser)
        lookups = self.var.lookups if isinstance(self.var, Variable) and not self.var.translate else None
        self._name, *self._steps = lookups or ("",)
        # Filters that take no argument, time zone or escaping flag.
        self._plain = bool(lookups) and not any(
            arguments or hasattr(each, "expects_localtime") or hasattr(each, "needs_autoescape")
            for each, arguments in self.filters
        )

    def resolve(self, context: Any, ignore_failures: bool = False) -> Any:
        value = self._look_up(context) if self._plain else _MISSING
        if value is _MISSING:
            return super().resolve(context, ignore_failures)
        for each, _ in self.filters:
            stays_safe = isinstance(value, SafeString) and getattr(each, "is_safe", False)
            value = SafeString(each(value)) if stays_safe else each(value)
        return value

    def _look_up(self, context: Context) -> Any:
        name, value = self._name, _MISSING
        for layer in reversed(context.dicts):
            if name in layer:
                value = layer[name]
                break
        for step in self._steps:
            if value is _MISSING or callable(value):
                return _MISSING
            if type(value) is dict:
                value = value.get(step, _MISSING)
            elif isinstance(value, tuple) or not hasattr(value, "__getitem__"):
                value = getattr(value, step, _MISSING)
            else:
                return _MISSING
        return _MISSING if callable(value) else value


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
        if not isinstance(name, str) or name.startswith(".") or self.template.filters or self.isolated_context:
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


class _Parser(Parser):
    def compile_filter(self, token: str) -> FilterExpression:
        return _Expression(token, self)

    def extend_nodelist(self, nodelist: NodeList, node: Node, token: Token) -> None:
        if type(node) is VariableNode:
            node = _Value(node.filter_expression)
        elif type(node) is IncludeNode:
            node = _Include(
                node.template, extra_context=node.extra_context, isolated_context=node.isolated_context
            )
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
