name: Publish the book

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pages

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - name: Keep models, downloads and finished cells
        uses: actions/cache@v6
        with:
          path: |
            ~/.cache/huggingface
            ~/.cache/relin
          key: relin-${{ hashFiles('requirements.txt', 'relin/**', 'data/**') }}
          restore-keys: relin-
      - name: Install torch without its gigabytes of GPU libraries
        run: |
          python -m venv .venv
          .venv/bin/pip install --no-deps --constraint requirements.txt \
            --index-url https://download.pytorch.org/whl/cpu torch
      - name: Build, and fail unless BATS and every model were had
        run: make book ARGS=--strict
        env:
          RELIN_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: _build/html

  # Colab opens a notebook only from GitHub, so the site's downloads get a branch. It is replaced whole.
  notebooks:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      actions: read
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      REMOTE: ${{ github.server_url }}/${{ github.repository }}
    steps:
      - name: Fetch the site
        run: |
          gh auth setup-git
          gh run download "$GITHUB_RUN_ID" --repo "$GITHUB_REPOSITORY" --name github-pages
          mkdir site
          tar -xf artifact.tar -C site
      - name: Push its notebooks
        run: |
          git init --quiet notebooks
          cp site/_downloads/*/*.ipynb notebooks
          cd notebooks
          git add .
          git -c user.name="github-actions[bot]" -c user.email="github-actions[bot]@users.noreply.github.com" \
            commit --quiet --message "Publish the book's notebooks"
          git push --quiet --force "$REMOTE" HEAD:refs/heads/built-notebooks

  deploy:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.deployment.outputs.page_url }}
    steps:
      - id: deployment
        uses: actions/deploy-pages@v5
