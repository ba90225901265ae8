- id: symderiv-check
  name: symderiv check
  description: Test every = in your notes, and point at the first wrong step.
  entry: symderiv check
  language: python
  files: '(?i)\.(md|markdown|mdx|qmd|rmd|txt|tex|ltx|rst|ipynb)$'
  # One run for all the files, so that a file which another takes in with \input is judged in its place.
  require_serial: true
