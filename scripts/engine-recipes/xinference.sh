# Xinference runs GGUF files with its own build of llama.cpp. It imports torch, which it takes from the vllm recipe's environment.
versions="Xinference 4.1.0, xllamacpp 2026.10.11549"

install_engine() {
  "$repo/scripts/engines" install vllm
  new_venv
  printf 'torch; python_version<"3"\ntorchvision; python_version<"3"\n' >"$work/overrides.txt"
  pip_install --override "$work/overrides.txt" xinference==4.1.0 xllamacpp==2026.10.11549
  site_packages "$cache/engines/vllm" >"$(site_packages "$home")/vllm-venv.pth"
}

fetch_smol() { fetch_smol_gguf; }

run_engine() {
  work_offline
  export XINFERENCE_HOME=$work/xinference-$model XINFERENCE_MODEL_SRC=huggingface
  # It wants no accounts on loopback, and no environment of its own for each model.
  export XINFERENCE_AUTH_ADVANCED=0 XINFERENCE_ENABLE_VIRTUAL_ENV=0 XINFERENCE_DISABLE_METRICS=1
  exec "$home/bin/xinference-local" --host 127.0.0.1 --port "$port"
}

# The file is launched as one of the family qwen3, whose markers the wired models use.
load_model() {
  curl --silent --show-error --fail-with-body --noproxy '*' --output "$work/launch.log" "$url/v1/models" --json @- <<END ||
{"model_uid": "$model", "model_path": "$(gguf_file)", "model_name": "qwen3", "model_engine": "llama.cpp", "model_format": "ggufv2",
 "model_size_in_billions": "0_6", "quantization": "Q8_0", "n_ctx": 2048, "n_parallel": 1, "n_threads": 1, "reasoning_content": true}
END
    fail "Xinference could not launch $model: $(cat "$work/launch.log")"
}
