#!/usr/bin/env bash
# packaging/notarize.sh BINARY
# Signs a macOS binary and has Apple notarise it. Without that, macOS blocks a copy that a browser has downloaded, and
# the Keychain forgets "Always Allow" at each upgrade. docs/releasing.md describes the APPLE_ variables.
set -euo pipefail
binary=$1
work=$(mktemp -d)
keychain=$work/signing.keychain-db
password=$(uuidgen)

security create-keychain -p "$password" "$keychain"
trap 'security delete-keychain "$keychain"; rm -r "$work"' EXIT
security unlock-keychain -p "$password" "$keychain"
base64 --decode <<<"$APPLE_CERTIFICATE" >"$work/certificate.p12"
security import "$work/certificate.p12" -k "$keychain" -P "$APPLE_CERTIFICATE_PASSWORD" -T /usr/bin/codesign
security set-key-partition-list -S apple-tool:,apple: -s -k "$password" "$keychain" >/dev/null
# codesign looks for the certificate's chain only in the search list.
security list-keychains -d user -s "$keychain" login.keychain-db

codesign --force --options runtime --timestamp --identifier tabmux --sign "$APPLE_SIGNING_IDENTITY" "$binary"

printf '%s\n' "$APPLE_API_KEY" >"$work/key.p8"
ditto -c -k "$binary" "$work/tabmux.zip"
xcrun notarytool submit "$work/tabmux.zip" --key "$work/key.p8" --key-id "$APPLE_API_KEY_ID" \
  --issuer "$APPLE_API_ISSUER" --wait | tee "$work/verdict"
# The exit code of notarytool does not tell a rejection.
grep -q 'status: Accepted' "$work/verdict"
