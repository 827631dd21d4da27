# Not yet run: the project has no hosted repository.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: 2_28
          rust-toolchain: "1.95"
      - name: Run the main job
        run: |
          pip install dist/*.whl
          pknn -c "SELECT count(*) FROM pknn('data/points.parquet', 5)"
          python -c "import pknn; assert pknn.knn('data/points.parquet', 5).to_arrow().num_rows == 250_000"
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.runner }}
          path: dist
