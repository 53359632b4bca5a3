"""Review: suspects and other findings, decisions about them, and the corrected labels."""
