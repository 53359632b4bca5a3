"""Which case is on screen. It stays put until this reviewer moves, whatever a colleague decides meanwhile."""

from dataclasses import dataclass

import numpy as np
import streamlit as st

from sepl_core.review.worklist import Worklist
from sepl_core.ui.review import actions


@dataclass
class Cursor:
    context: object
    order: np.ndarray
    """Every case that the queue has held, so that Previous leads back to one that is decided."""
    at: int = 0
    is_done: bool = False

    @property
    def case(self) -> int | None:
        return None if self.is_done or not len(self.order) else int(self.order[self.at])

    @property
    def has_previous(self) -> bool:
        return bool(self.at or (self.is_done and len(self.order)))

    def jump_to(self, case: int) -> None:
        if case not in self.order:
            self.order = np.insert(self.order, self.at, case)
        self.at = int(np.flatnonzero(self.order == case)[0])
        self.is_done = False

    def go_back(self) -> None:
        """From the end of the queue, that is to the case that was shown last."""
        if not self.is_done:
            self.at = max(self.at - 1, 0)
        self.is_done = False

    def go_on(self, waiting: np.ndarray) -> None:
        """To the next of these places in the order, and after the last to the first."""
        self.is_done = not len(waiting)
        if not self.is_done:
            later = waiting[waiting > self.at]
            self.at = int(later[0] if len(later) else waiting[0])


def follow(worklist: Worklist, context: object, queue: np.ndarray, behind: np.ndarray | None = None) -> Cursor:
    """Make the move that the last press asked for. Another `context` starts afresh, with `behind` to go back to."""
    move = st.session_state.pop("move", None)
    cursor = st.session_state.get("cursor")
    if not cursor or cursor.context != (worklist, context):
        cursor = _start((worklist, context), queue, behind)
    cursor.order = np.r_[cursor.order, queue[~np.isin(queue, cursor.order)]]
    waiting = np.flatnonzero(np.isin(cursor.order, queue))

    if isinstance(move, int):
        cursor.jump_to(move)
        actions.renew()
    elif move == actions.PREVIOUS:
        cursor.go_back()
    elif move == actions.DECIDED and cursor.at in waiting and worklist.case(cursor.order[cursor.at]).other >= 0:
        pass  # a case of several images stays until they agree
    elif move or (cursor.is_done and len(waiting)):
        cursor.go_on(waiting)
    return cursor


def buttons(cursor: Cursor) -> None:
    """Neither writes to the log."""
    actions.button("Previous", _say_nothing, "Left", actions.PREVIOUS, disabled=not cursor.has_previous)
    actions.button("Next", _say_nothing, "Right", actions.NEXT, disabled=cursor.case is None)


def _start(context: object, queue: np.ndarray, behind: np.ndarray | None) -> Cursor:
    order = queue if behind is None else np.r_[behind, queue]
    first_waiting = len(order) - len(queue)
    last = max(len(order) - 1, 0)
    cursor = Cursor(context, order, at=min(first_waiting, last), is_done=not len(queue))
    st.session_state.update(cursor=cursor, ticked=set(), asking=None, done="")
    actions.renew()
    return cursor


def _say_nothing() -> str:
    return ""
