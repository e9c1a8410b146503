name: Test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    name: PostgreSQL ${{ matrix.major }}
    runs-on: ubuntu-latest
    container: postgres:${{ matrix.major }}-bookworm
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        major: [15, 16, 17, 18]
    env:
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.major }}/bin/pg_config
    steps:
      # Without git, the checkout would be an archive with no history.
      - name: Install the tools
        run: |
          apt-get update
          apt-get install -y --no-install-recommends ca-certificates git gcc make libc6-dev \
            librdkafka-dev libavro-dev libcurl4-openssl-dev \
            postgresql-${{ matrix.major }} postgresql-server-dev-${{ matrix.major }}
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - name: Test
        run: make test
      - name: Test the optional modules
        run: test/run kafka kafka_formats
      - name: Upgrade from the release
        run: test/run upgrade
      - name: Run the tests of the release
        run: test/release/regress
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: results-${{ matrix.major }}
          path: build/results
