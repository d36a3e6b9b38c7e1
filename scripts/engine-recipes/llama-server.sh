versions="llama.cpp 9222"
runs=("$scripted_run" "$raw_run" "$twocalls_run" "$smol_run")
ready_path=/health

install_engine() { conda_install 'llama.cpp=9222=cpu*'; }

fetch_smol() { fetch_smol_gguf; }

run_engine() {
  exec "$home/bin/llama-server" --model "$(gguf_file)" --alias "$model" --jinja --no-webui \
    --parallel 1 --ctx-size 2048 --threads 1 --host 127.0.0.1 --port "$port"
}
