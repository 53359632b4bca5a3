"""Start with `streamlit run app.py` or `sepl app`."""

import streamlit as st
from starlette.formparsers import MultiPartParser
from starlette.middleware import Middleware

from sepl_core.ui import access, large_files, shell

# Starlette writes an upload over 1 MB to a temporary file, and a patient's image must not touch the disk.
MultiPartParser.spool_max_size = 0  # no limit


# Given a function, Streamlit never runs a file in pages/ by itself, so no link can skip the access check.
def main() -> None:
    shell.run()


app = st.App(
    main,
    routes=[large_files.ROUTE],
    middleware=[Middleware(access.HostGuard), Middleware(access.DataGuard)],
    on_script_error=shell.show_error,
)
