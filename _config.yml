# Jupyter Book 1. Paths are relative to book/. `relin book` runs the notebooks, so nothing runs here.
title: relin
author: The relin authors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: ["generated/downloads/*", "own/*"]
execute:
  execute_notebooks: "off"
bibtex_bibfiles: [references.bib]
parse:
  myst_enable_extensions: [colon_fence, deflist, dollarmath]
launch_buttons:
  binderhub_url: ""
sphinx:
  config:
    # Jupyter Book's own list less Thebe, which logs an error on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinxcontrib.bibtex
      - sphinx-mathjax-offline
    html_context: {default_mode: auto}
    autodoc_member_order: bysource
    autodoc_typehints: none
    bibtex_reference_style: author_year
    html_copy_source: false
    html_theme_options:
      use_download_button: false
      use_fullscreen_button: false
      home_page_in_toc: true
      search_bar_text: Search this book
    smartquotes: false  # it would change a user's words
    myst_heading_anchors: 2
    nb_code_prompt_show: Show the code
    nb_code_prompt_hide: Hide the code
