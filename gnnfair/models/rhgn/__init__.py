"""RHGN (Yan et al., CIKM 2021)."""
