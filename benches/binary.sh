# shellcheck shell=bash
# For benchmarks to source. Unless ISOTACH names a binary, this makes a release build and names that.
if [ -z "${ISOTACH:-}" ]; then
    root=$(dirname "${BASH_SOURCE[0]}")/..
    cargo build --quiet --release --manifest-path "$root/Cargo.toml"
    ISOTACH=$root/target/release/isotach
fi
