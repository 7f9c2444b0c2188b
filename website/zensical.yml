# build.py adds the navigation and the sections of llms.txt, which it reads from docs/index.md.
site_name: Rabbet
site_description: A Python library and command for durable teams of LLM agents.
docs_dir: pages
site_dir: html
extra_css: [tables.css]

theme:
  font: false # The theme would fetch its fonts from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - tables
  - toc: { permalink: true }
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  search: {}
  llmstxt:
    full_output: llms-full.txt
  mkdocstrings:
    handlers:
      python:
        paths: [../src]
        options:
          # Docstrings describe each keyword of `**options` by its own name.
          docstring_options: { warn_missing_types: false, warn_unknown_params: false }
          docstring_section_style: list
          filters: ["!^_", "^__call__$"]
          inherited_members: true
          members_order: source
          merge_init_into_class: true
          separate_signature: true
          show_if_no_docstring: true
          show_overloads: false
          show_root_full_path: false
          show_root_heading: true
          show_signature_annotations: true
          show_source: false
