versions="Ollama 0.24.0"
runs=("$scripted_run" "$twocalls_run" "$smol_run")
ready_path=/api/version

install_engine() { conda_install 'ollama=0.24.0=cpu*'; }

fetch_smol() { fetch_smol_gguf; }

# Ollama keeps its models and its key under HOME.
use_own_folder() { export HOME=$work/ollama OLLAMA_MODELS=$work/ollama/$model OLLAMA_HOST=127.0.0.1:$port OLLAMA_NO_CLOUD=1; }

run_engine() {
  use_own_folder
  OLLAMA_CONTEXT_LENGTH=2048 exec "$home/bin/ollama" serve
}

load_model() (
  use_own_folder
  template=$wired/ollama-wired.tmpl
  [ "$model" != smol ] || template=$wired/ollama-smol.tmpl
  printf 'FROM "%s"\nPARAMETER num_thread 1\nTEMPLATE """%s\n"""\n' "$(gguf_file)" "$(cat "$template")" >"$work/Modelfile"
  "$home/bin/ollama" create "$model" --file "$work/Modelfile" >"$work/create.log" 2>&1 ||
    fail "ollama could not create $model: $(tail -n 3 "$work/create.log")"
)

model_name() { echo "$model:latest"; }
