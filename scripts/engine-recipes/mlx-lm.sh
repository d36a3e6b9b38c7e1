versions="mlx-lm 0.32.2"

install_engine() {
  new_venv
  pip_install 'mlx[cpu]' mlx-lm==0.32.2
}

run_engine() {
  work_offline
  MLX_DISABLE_COMPILE=1 exec "$home/bin/mlx_lm.server" --model "$(model_folder)" --host 127.0.0.1 --port "$port"
}

model_name() { model_folder; }
