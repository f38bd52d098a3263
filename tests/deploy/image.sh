#!/bin/bash
# Build deploy/Dockerfile with buildah, which needs no daemon, and run the demos in it as its own user.
# Run as root on Debian, with buildah and debootstrap installed. The base is bootstrapped from this machine's
# mirror, and the build trusts what this machine trusts.
# Given a FOLDER, it keeps the base there for the next build, and links FOLDER/root to the image's files:
#   bash tests/deploy/image.sh FOLDER && FAIRAST_IMAGE=FOLDER/root pytest tests/deploy/in_image.py
set -euo pipefail
if [ $# -gt 0 ]; then
    mkdir -p "$1"
    work=$(realpath "$1")
else
    work=$(mktemp -d)
    trap 'rm -rf --one-file-system "$work"' EXIT
fi
cd "$(dirname "$0")/../.."
export BUILDAH_ISOLATION=chroot
buildah() { command buildah --root "$work/storage" --runroot "$work/run" --storage-driver vfs "$@"; }

bootstrap() {
    suite=$(sed -n 's/^ARG BASE=debian:\([a-z]*\).*/\1/p' deploy/Dockerfile)
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' 'Identifier: Packages' | sed -n 1p)
    [ -n "$mirror" ] || { echo "apt knows no Debian mirror. Run apt-get update first." >&2; exit 1; }

    base=$(buildah from scratch)
    root=$(buildah mount "$base")
    debootstrap --variant=minbase "$suite" "$root" "$mirror" >"$work/debootstrap.log" || { tail "$work/debootstrap.log"; exit 1; }
    rm -f "$root"/var/cache/apt/archives/*.deb
    cp "${PIP_CERT:-/etc/ssl/certs/ca-certificates.crt}" "$root/etc/machine-ca.crt"
    index=${PIP_INDEX_URL:-$(python3 -m pip config get global.index-url 2>/dev/null || true)}
    printf '[global]\ncert = /etc/machine-ca.crt\n%s\n' "${index:+index-url = $index}" >"$root/etc/pip.conf"
    buildah commit --quiet --rm "$base" base >/dev/null
}

buildah rm --all >/dev/null
buildah inspect --type image base >/dev/null 2>&1 || bootstrap
buildah build --quiet --pull-never --build-arg BASE=base --file deploy/Dockerfile --tag fairast-scale .

container=$(buildah from --pull-never fairast-scale)
ln -sfn "$(buildah mount "$container")" "$work/root"
buildah inspect --type image fairast-scale >"$work/root.json"
inside() { buildah run "$container" -- "$@"; }
[ "$(inside id -u)" = 10001 ]
if inside touch /opt/fairast/probe 2>/dev/null; then echo "The image's user can change its code." >&2; exit 1; fi
inside fairast demo
inside fairast run demo.toml
inside fairast history --json | grep '"status": "passed"'
inside dask --version
echo "The image builds, and runs the demos as user 10001."
