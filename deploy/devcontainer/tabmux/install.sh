#!/bin/sh
# Runs as root while the image is built. The Feature's options are in URL and CONNECT.
set -eu
here=$(dirname "$0")
share=/usr/local/share/tabmux
mkdir -p /usr/local/bin $share

if [ -n "${URL:-}" ]; then
  curl -fsSL "$URL" | tar -xz -C /usr/local/bin tabmux
elif [ -f "$here/tabmux" ]; then
  install -m 755 "$here/tabmux" /usr/local/bin/tabmux
else
  echo "There is no tabmux to install. Put a Linux build beside install.sh, or set the option url." >&2
  exit 1
fi
/usr/local/bin/tabmux --version
printf %s "${CONNECT:-}" >$share/connect
install -m 755 "$here/start.sh" $share/start.sh
