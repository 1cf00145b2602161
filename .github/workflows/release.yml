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
      # A target that fails can then be run again by itself.
      fail-fast: false
      matrix:
        include:
          # The container fixes the glibc that this build needs, whichever runners exist.
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu, container: "rust:1.95-bookworm" }
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-musl }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl }
          - { runner: macos-latest, target: aarch64-apple-darwin }
          - { runner: macos-latest, target: x86_64-apple-darwin }
          - { runner: windows-latest, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    env:
      TARGET: ${{ matrix.target }}
      # A fresh Windows has no VCRUNTIME140.dll.
      CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS: -C target-feature=+crt-static
    steps:
      - uses: actions/checkout@v5
      - name: Check the tag against the version
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - if: endsWith(matrix.target, 'musl')
        run: |
          sudo apt-get update && sudo apt-get install -y musl-tools
          echo "CC_${TARGET//-/_}=musl-gcc" >>"$GITHUB_ENV"
      - run: |
          rustup toolchain install 1.95 --profile minimal --target "$TARGET" --no-self-update
          cargo +1.95 build --locked --release --target "$TARGET"
      - if: runner.os == 'macOS' && vars.APPLE_SIGNING_IDENTITY != ''
        run: packaging/notarize.sh "target/$TARGET/release/tabmux"
        env:
          APPLE_SIGNING_IDENTITY: ${{ vars.APPLE_SIGNING_IDENTITY }}
          APPLE_CERTIFICATE: ${{ secrets.APPLE_CERTIFICATE }}
          APPLE_CERTIFICATE_PASSWORD: ${{ secrets.APPLE_CERTIFICATE_PASSWORD }}
          APPLE_API_KEY: ${{ secrets.APPLE_API_KEY }}
          APPLE_API_KEY_ID: ${{ secrets.APPLE_API_KEY_ID }}
          APPLE_API_ISSUER: ${{ secrets.APPLE_API_ISSUER }}
      - name: Make the archive
        run: |
          cp LICENSE "target/$TARGET/release/"
          cd "target/$TARGET/release"
          if [ -e tabmux.exe ]; then
            7z a "../../../tabmux-$TARGET.zip" tabmux.exe LICENSE
          else
            tar -czf "../../../tabmux-$TARGET.tar.gz" tabmux LICENSE
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ matrix.target }}
          path: tabmux-*

  package:
    needs: build
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: npm ci
      - run: packaging/assemble.sh dist "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" "${GITHUB_REF_NAME#v}"
      - name: Install the packages for Linux, and run each
        run: |
          npm install --global --offline --prefix "$RUNNER_TEMP/npm" dist/npm/tabmux-linux-x64-*.tgz dist/npm/tabmux-[0-9]*.tgz
          "$RUNNER_TEMP/npm/bin/tabmux" --version
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --pre --no-index --find-links dist/wheels tabmux
          "$RUNNER_TEMP/venv/bin/tabmux" --version
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  github:
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: gh release create "$GITHUB_REF_NAME" --generate-notes tabmux-* tabmux.rb SHA256SUMS npm/* wheels/*
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}

  npm:
    if: vars.PUBLISH_NPM == 'true'
    needs: github
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
    steps:
      - uses: actions/setup-node@v5
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          name: dist
      # npm trusts this workflow once a package exists, so NPM_TOKEN is needed for the first release alone.
      - name: Publish the platforms' packages, and then the launcher that needs them
        run: |
          if [ -n "$NPM_TOKEN" ]; then
            registry=$(npm config get registry)
            npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          fi
          version=${GITHUB_REF_NAME#v}
          tag=latest
          if [[ $version == *-* ]]; then
            tag=next
          fi
          for file in npm/tabmux-[a-z]*.tgz "npm/tabmux-$version.tgz"; do
            # A second run of this job goes on where the first one failed.
            if [ -z "$(npm view "$(basename "$file" "-$version.tgz")@$version" version 2>/dev/null)" ]; then
              npm publish "./$file" --access public --tag "$tag"
            fi
          done
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}

  pypi:
    if: vars.PUBLISH_PYPI == 'true'
    needs: github
    runs-on: ubuntu-24.04
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          packages-dir: wheels
          skip-existing: true

  homebrew:
    if: vars.HOMEBREW_TAP != '' && !contains(github.ref_name, '-')
    needs: github
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - uses: actions/checkout@v5
        with:
          repository: ${{ vars.HOMEBREW_TAP }}
          token: ${{ secrets.HOMEBREW_TAP_TOKEN }}
          path: tap
      - name: Push the formula to the tap
        working-directory: tap
        run: |
          install -D -m 644 ../tabmux.rb Formula/tabmux.rb
          git add Formula/tabmux.rb
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" \
            commit -m "Update tabmux to ${GITHUB_REF_NAME#v}"
          git push
