# SGLang runs on top of the vllm recipe's environment, whose CPU kernels it uses.
versions="SGLang 0.5.23"
# It lists its model before it has warmed up.
ready_path=/ready
runs=("$scripted_run" "$raw_run" "$twocalls_run" "$smol_run")

install_engine() {
  "$repo/scripts/engines" install vllm
  new_venv
  pip_install --no-deps sglang==0.5.23
  pip_install orjson IPython easydict soundfile xxhash zstandard scipy gguf openai-harmony==0.0.4 nvidia-ml-py \
    interegular python-dateutil 'numpy<2.4' datasets 'huggingface_hub<2'
  local packages
  packages=$(site_packages "$home")
  site_packages "$cache/engines/vllm" >"$packages/vllm-venv.pth"
  # It imports sgl_kernel, which needs a GPU. In this stand-in every function raises an error if it is called.
  mkdir "$packages/sgl_kernel"
  cat >"$packages/sgl_kernel/__init__.py" <<'PYTHON'
def __getattr__(name):
    if name.startswith("__"):
        raise AttributeError(name)

    def missing(*args, **kwargs):
        raise NotImplementedError("sgl_kernel." + name)

    return missing
PYTHON
}

run_engine() {
  work_offline
  export SGLANG_USE_CPU_ENGINE=1 SGLANG_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo TORCHDYNAMO_DISABLE=1
  local parsers=(--tool-call-parser qwen)
  [ "$model" = smol ] || parsers+=(--reasoning-parser qwen3)
  exec "$home/bin/python" -P -m sglang.launch_server --model-path "$(model_folder)" --served-model-name "$model" "${parsers[@]}" \
    --dtype float32 --enable-cache-report --device cpu --attention-backend torch_native --sampling-backend pytorch \
    --disable-overlap-schedule --disable-cuda-graph --context-length 2048 --max-total-tokens 4096 --max-running-requests 4 \
    --host 127.0.0.1 --port "$port"
}
