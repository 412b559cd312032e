"""The workers that run Python frameworks for Fathomer, as docs/protocol.md describes."""
