"""Finds actions by any part of a word, through an index that works alike on SQLite and PostgreSQL.

Each action's words are kept folded to lower case. The index holds the few bytes that start at each position
of each word, so a range of it finds the candidates for any text. What an open action reports keeps changing,
so that is read from the few such rows, and only how it halts or ends is indexed.
"""

import unicodedata
from collections.abc import Iterable
from uuid import UUID

from django.db.models import Exists, OuterRef, Q

from pools.actions.models import OPEN_STATES, Action, ActionQuerySet, SearchedText, SearchFragment

# Old migrations read these, so a field that is newer than they are cannot be one of them.
SEARCHED = ("keywords", "pool_name", "cluster", "namespace", "management", "author", "reason")
FRAGMENT_BYTES = 10
# A word in more actions than this is found sooner by reading the log from its newest end.
MOST_CANDIDATES = 500
MOST_PROBES = 8


def folded_words(texts: Iterable[str]) -> list[str]:
    """Folded here, because SQLite knows the case of ASCII letters only."""
    text = unicodedata.normalize("NFKC", " ".join(texts).replace("\0", "")).casefold()
    return list(dict.fromkeys(text.split()))


def fragments_of(words: Iterable[str]) -> set[bytes]:
    encoded = [word.encode() for word in words]
    return {word[start : start + FRAGMENT_BYTES] for word in encoded for start in range(len(word))}


def add_words(action_id: UUID, texts: Iterable[str]) -> None:
    """Makes an action findable by these texts. It only inserts, so it never waits for the action's row."""
    known = set(folded_words(SearchedText.objects.filter(action_id=action_id).values_list("text", flat=True)))
    if words := [word for word in folded_words(texts) if word not in known]:
        SearchedText.objects.create(action_id=action_id, text=" ".join(words))
        SearchFragment.objects.bulk_create(
            (SearchFragment(action_id=action_id, fragment=each) for each in fragments_of(words)),
            batch_size=5000,
        )


def index_action(action: Action) -> None:
    ending = "" if action.is_open else action.outcome
    add_words(action.pk, (ending, action.approver, *(getattr(action, name) for name in SEARCHED)))


def containing(actions: ActionQuerySet, text: str) -> ActionQuerySet:
    """The actions that have every word of the text, whole or as part of a longer one."""
    words = folded_words([text])
    if not words:
        return actions
    still_open = Action.objects.filter(state__in=OPEN_STATES).order_by().values_list("pk", "outcome")
    reports = {pk: " ".join(folded_words([outcome])) for pk, outcome in still_open}
    reporting = {word: [pk for pk, report in reports.items() if word in report] for word in words}
    for word in words:
        if (candidates := _candidates(word)) is not None:
            actions = actions.filter(pk__in=[*candidates, *reporting[word]])
            break
    for word in words:
        indexed = Exists(SearchedText.objects.filter(action=OuterRef("pk"), text__contains=word))
        actions = actions.filter(Q(indexed) | Q(pk__in=reporting[word]))
    return actions


def _candidates(word: str) -> list[UUID] | None:
    """The actions that may have the word. None if it is too common for the index to help."""
    encoded = word.encode()
    # From the end, where names and IDs differ most.
    last = max(0, len(encoded) - FRAGMENT_BYTES)
    for start in dict.fromkeys([*range(last, 0, -(last // MOST_PROBES + 1)), 0]):
        piece = encoded[start : start + FRAGMENT_BYTES]
        rows = SearchFragment.objects.filter(fragment__gte=piece, fragment__lt=piece + b"\xff")
        if not rows[MOST_CANDIDATES:].exists():
            return list(rows.values_list("action_id", flat=True))
    return None
