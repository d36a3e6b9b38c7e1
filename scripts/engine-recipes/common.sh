# What the recipes of scripts/engines share.
#
# A recipe sets `versions`, and defines install_engine, which fills $home, and run_engine, which
# serves $model on $port. It may replace the variables and functions of the next section.

# A run is a model, and flags for check-engine. The first has the whole battery, and the others what only they can show.
scripted_run="scripted"
raw_run="scripted --parser qwen3 --only calls,continuation"
# twocalls never stops, and 40 tokens reach into its third call.
twocalls_run="twocalls --max-tokens 40 --only calls/cut,continuation/call"
smol_run="smol --max-tokens 32 --only stop,json/schema,endings/answer,continuation/answer,continuation/long"
runs=("$scripted_run" "$twocalls_run")
# ready_path answers 200 once the engine is up.
ready_path=/v1/models
# load_model is for an engine that takes its model after it has started.
load_model() { :; }
# model_name prints the engine's name for $model.
model_name() { echo "$model"; }
# fetch_smol downloads SmolLM2 in the form that the engine reads, unless it is there.
fetch_smol() { fetch_smol_safetensors; }

wired=$repo/testdata/engines
smol_repository=HuggingFaceTB/SmolLM2-135M-Instruct
smol_folder=$cache/engines/models/smol

export HF_HUB_DISABLE_TELEMETRY=1 DO_NOT_TRACK=1 OMP_NUM_THREADS=1
# Without its bytecode, a large Python engine takes minutes to start, every time.
unset PYTHONDONTWRITEBYTECODE

conda_install() {
  command -v micromamba >/dev/null || fail "micromamba is needed to install $name from conda-forge"
  micromamba create --yes --quiet --prefix "$home" -c conda-forge --override-channels "$@"
}

# uv is installed once, beside the engines, because pip cannot override a package's requirements.
uv() {
  local version=0.9.9
  local folder=$cache/engines/uv-$version
  (
    flock 8
    [ ! -x "$folder/bin/uv" ] || exit 0
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet "uv==$version"
  ) 8>"$folder.lock"
  UV_NATIVE_TLS=1 UV_PYTHON_DOWNLOADS=never "$folder/bin/uv" --quiet "$@"
}

new_venv() {
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' || fail "$name needs Python 3.11 or newer, as python3"
  uv venv --python "$(command -v python3)" "$home"
}

pip_install() { uv pip install --python "$home/bin/python" "$@"; }

site_packages() { "$1/bin/python" -c 'import sysconfig; print(sysconfig.get_path("purelib"))'; }

# The weights are cast to float32, since most processors have no fast bfloat16.
fetch_smol_safetensors() (
  mkdir -p "$smol_folder"
  exec 8>"$smol_folder.lock"
  flock 8
  [ -e "$smol_folder/downloaded" ] && exit 0
  "$home/bin/python" "$repo/scripts/engine-recipes/fetch_float32.py" "$smol_repository" "$smol_folder"
  touch "$smol_folder/downloaded"
)

# respool converts the model itself, as it does for its other tests.
fetch_smol_gguf() { [ -e "$(smol_gguf)" ] || (cd "$repo" && go run ./internal/testkit/prefetch); }

smol_gguf() {
  local files=("$cache/models/$smol_repository"/*/converted-Q8_0.gguf)
  echo "${files[0]}"
}

gguf_file() { if [ "$model" = smol ]; then smol_gguf; else echo "$wired/$model.gguf"; fi; }

model_folder() { if [ "$model" = smol ]; then echo "$smol_folder"; else echo "$wired/$model"; fi; }

# work_offline keeps a Python engine from the hub, and from the models in the user's own cache.
work_offline() {
  export HF_HUB_OFFLINE=1 HF_HOME=$work/hub-home
  mkdir -p "$HF_HOME/hub"
}
