versions="mlx-vlm 0.8.6"

install_engine() {
  new_venv
  pip_install 'mlx[cpu]' mlx-vlm==0.8.6
}

run_engine() {
  work_offline
  MLX_DISABLE_COMPILE=1 exec "$home/bin/python" -m mlx_vlm.server --model "$(model_folder)" --host 127.0.0.1 --port "$port"
}

model_name() { model_folder; }
