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


def follow(worklist: Worklist, context: object, queue: np.ndarray, behind: np.ndarray | None = None) -> Cursor:
    """Make the move that the last press asked for. Another `context` starts afresh, with `behind` to go back to."""
    move = st.session_state.pop("move", None)
    cursor = st.session_state.get("cursor")
    if not cursor or cursor.context != (worklist, context):
        order = queue if behind is None else np.r_[behind, queue]
        start = max(min(len(order) - len(queue), len(order) - 1), 0)
        cursor = st.session_state.cursor = Cursor((worklist, context), order, start, is_done=not len(queue))
        st.session_state.update(ticked=set(), asking=None, done="")
        actions.renew()
    cursor.order = np.r_[cursor.order, queue[~np.isin(queue, cursor.order)]]
    waiting = np.flatnonzero(np.isin(cursor.order, queue))

    if isinstance(move, int):
        if move not in cursor.order:
            cursor.order = np.insert(cursor.order, cursor.at, move)
        cursor.at = int(np.flatnonzero(cursor.order == move)[0])
        cursor.is_done = False
        actions.renew()
    elif move == actions.PREVIOUS:
        cursor.at = max(cursor.at - (not cursor.is_done), 0)
        cursor.is_done = False
    elif move == actions.DECIDED and cursor.at in waiting and worklist.case(cursor.order[cursor.at]).other >= 0:
        pass  # a case of several images stays until they agree
    elif move or (cursor.is_done and len(waiting)):
        cursor.is_done = not len(waiting)
        cursor.at = int(np.r_[waiting[waiting > cursor.at], waiting, cursor.at][0])
    return cursor


def buttons(cursor: Cursor) -> None:
    """Neither writes to the log."""
    actions.button("Previous", str, "Left", actions.PREVIOUS, disabled=not cursor.has_previous)
    actions.button("Next", str, "Right", actions.NEXT, disabled=cursor.case is None)
