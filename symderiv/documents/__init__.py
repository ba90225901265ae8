"""From a derivation to pages and graphs."""
