name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
defaults:
  run:
    shell: bash
jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-22.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: macos-latest, target: x86_64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    env:
      TARGET: ${{ matrix.target }}
    steps:
      - uses: actions/checkout@v5
      - if: endsWith(matrix.target, 'musl')
        run: |
          sudo apt-get update && sudo apt-get install -y musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET"
          cargo +1.95 build --locked --release --target "$TARGET"
      - run: |
          cp LICENSE "target/$TARGET/release/"
          cd "target/$TARGET/release"
          if [ -e tabmux.exe ]; then
            7z a "../../../tabmux-$TARGET.zip" tabmux.exe LICENSE
          else
            tar -czf "../../../tabmux-$TARGET.tar.gz" tabmux LICENSE
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: tabmux-*
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - name: Check the tag, and write the checksums and the formula
        working-directory: dist
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -qx "version = \"$version\"" ../Cargo.toml
          sed "s|@HOME@|$GITHUB_SERVER_URL/$GITHUB_REPOSITORY|; s|@VERSION@|$version|; 1d" ../deploy/homebrew/tabmux.rb >tabmux.rb
          sha256sum tabmux-* | tee SHA256SUMS | while read -r sum file; do
            target=${file#tabmux-}
            sed -i "s|@${target%%.*}@|$sum|" tabmux.rb
          done
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
