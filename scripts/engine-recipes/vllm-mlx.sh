versions="vllm-mlx 0.6.0"

install_engine() {
  new_venv
  # It asks for torch, which is gigabytes, and does not use it for text.
  printf 'torch; python_version<"3"\ntorchvision; python_version<"3"\n' >"$work/overrides.txt"
  pip_install --override "$work/overrides.txt" 'mlx[cpu]' vllm-mlx==0.6.0
}

run_engine() {
  work_offline
  local parsers=(--enable-auto-tool-choice --tool-call-parser hermes)
  [ "$model" = smol ] || parsers+=(--reasoning-parser qwen3)
  MLX_DISABLE_COMPILE=1 exec "$home/bin/vllm-mlx" serve "$(model_folder)" --served-model-name "$model" --offline "${parsers[@]}" \
    --host 127.0.0.1 --port "$port"
}
