"""What each format needs beyond its template: escaping, the spelling of formulas, and their widths."""
