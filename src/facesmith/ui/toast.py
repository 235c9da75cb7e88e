"""Errors of ours, as the app shows them."""

import html
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import gradio as gr

from facesmith.errors import FacesmithError


@contextmanager
def _convert_errors(format_message: Callable[[str], str]) -> Iterator[None]:
    try:
        yield
    except FacesmithError as error:
        raise gr.Error(format_message(str(error)), title="Not edited", print_exception=False) from None


shows_errors = _convert_errors(html.escape)
"""Decorates an action, so that an error of ours reaches the user as its one sentence."""
report_api_errors = _convert_errors(str)
"""The same for an API endpoint, whose clients read plain text instead of HTML."""
