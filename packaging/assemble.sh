#!/usr/bin/env bash
# packaging/assemble.sh FOLDER REPOSITORY-URL VERSION
# FOLDER holds each target's archive. This adds npm/, wheels/, SHA256SUMS and the Homebrew formula.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cd "$1"
repository=$2
version=$3
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# The Linux packages hold the static builds, which run on every distribution.
builds=()
for target in {x86_64,aarch64}-unknown-linux-musl {x86_64,aarch64}-apple-darwin; do
  mkdir "$work/$target"
  tar -xzf "tabmux-$target.tar.gz" -C "$work/$target" tabmux
  builds+=("$target=$work/$target/tabmux")
done
python3 -m zipfile --extract tabmux-x86_64-pc-windows-msvc.zip "$work"
builds+=("x86_64-pc-windows-msvc=$work/tabmux.exe")

node "$here/pack.js" --out "$work/packages" --repository "$repository" "${builds[@]}" >/dev/null
mkdir npm wheels
mv "$work"/packages/*.tgz npm/
mv "$work"/packages/*.whl wheels/

sha256sum tabmux-* >SHA256SUMS
sed "s|@HOME@|$repository|; s|@VERSION@|$version|; 1d" "$here/../deploy/homebrew/tabmux.rb" >tabmux.rb
while read -r sum file; do
  target=${file#tabmux-}
  sed -i "s|@${target%%.*}@|$sum|" tabmux.rb
done <SHA256SUMS
