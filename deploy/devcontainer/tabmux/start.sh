#!/bin/sh
# Runs as the container's user at each start, so that the link's sockets are theirs.
set -eu
url=$(cat /usr/local/share/tabmux/connect)
if [ -z "$url" ] || tabmux link list | grep -q ': up,'; then exit 0; fi
: "${TABMUX_TOKEN:?Set it in remoteEnv, to a token from tabmux token create on the desktop}"
setsid tabmux link connect "$url" </dev/null >"$HOME/.tabmux-link.log" 2>&1 &
