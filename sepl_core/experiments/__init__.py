"""The paper's experiments and ours, beside cleanlab and the published figures."""
