# Sourced by the test scripts, so that they share one compilation of the dependencies.
# Leaving out debug data, and optimisation of the two large SDKs, shortens that by minutes.
case ${GOFLAGS-} in *-dwarf=false*) ;; *)
  GOFLAGS="$(go env GOFLAGS) -race -gcflags=all=-dwarf=false"
  for sdk in github.com/openai github.com/anthropics; do
    GOFLAGS="$GOFLAGS '-gcflags=$sdk/...=-dwarf=false -N -l'"
  done
  export GOFLAGS
esac
