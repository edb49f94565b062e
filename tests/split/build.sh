#!/bin/sh
# Builds the workload in the current directory, with the compiler and flags that it is given.
set -e
here=$(dirname "$0")
set -- "$@" -g -Wall -Werror -Wl,--build-id
"$@" -shared -fPIC -Wl,-soname,libsplit.so -o libsplit.so "$here/library.c"
for name in first second; do
    "$@" -shared -fPIC -Dtwo=$name -o lib$name.so "$here/library.c"
done
# shellcheck disable=SC2016,SC2086
"$@" ${PROGRAM_FLAGS--fPIE -pie} -o split "$here/main.c" -L. -lsplit -Wl,-rpath,'$ORIGIN'
[ -z "$SCENES" ] || "$@" -pthread -o scenes "$here/scenes.c"
