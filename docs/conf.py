"""The manual as a site: `sphinx-build -W docs build/site`."""

project = html_title = "daskshap"
extensions = ["myst_parser"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
nitpicky = True
smartquotes = False  # which would turn the dashes of a flag into one
