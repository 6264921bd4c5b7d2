#!/usr/bin/env bash
# Runs the examples, whose folder is the argument, as their users would. A second argument, mpi, says
# that they were built with it.
set -euo pipefail
examples=$1
demo=$examples/fashion_mnist
data=/usr/share/datasets/fashion-mnist
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

expect() {
  local status=$1 pattern=$2 got=0
  shift 2
  "$@" >"$work/output" 2>&1 || got=$?
  if [[ $got != "$status" ]] || ! grep -Eqz -- "$pattern" "$work/output"; then
    echo "$* should exit with $status and print /$pattern/, but exited with $got after:"
    cat "$work/output"
    exit 1
  fi
}

expect 0 '--data DIR' "$demo" --help
expect 0 'epoch 10 [^%]* test accuracy (8[7-9]|9.)\..*captures 1 ' "$demo"
expect 0 ' contract .*test accuracy 8[3-9]\.' "$demo" --backend counting --epochs 1
expect 1 'Did you mean "counting"' "$demo" --backend countnig
expect 1 'train-images-idx3-ubyte.gz cannot be opened: No such file' "$demo" --data "$work"
head -c 100000 "$data/train-images-idx3-ubyte.gz" >"$work/train-images-idx3-ubyte.gz"
expect 1 'train-images-idx3-ubyte.gz is truncated' "$demo" --data "$work"

expect 1 'GRADFUSE_NUM_THREADS must be a number .* "two"' env GRADFUSE_NUM_THREADS=two "$demo"
expect 1 'GRADFUSE_CPU.* "abacus"' env GRADFUSE_CPU=abacus "$demo"
expect 0 'kernel 1 of .*graph of the function compiled at main.cpp.*define void @gradfuse_' \
  env GRADFUSE_CACHE_DIR="$work/cache" GRADFUSE_LOG=graph,kernels,llvm "$demo" --epochs 1

expect 0 'relative L2 error [0-4]\.[0-9]+%' "$examples/burgers" --plot "$work/b.svg"
expect 0 '<svg.*t = 0.4.*</svg>' cat "$work/b.svg"
expect 0 'the pole ends at (17[5-9]|18[0-5]) degrees' "$examples/cart_pole" --plot "$work/c.svg"
expect 0 '<svg.*pole \(rad\).*</svg>' cat "$work/c.svg"
expect 1 'missing/c.svg' "$examples/cart_pole" --steps 1 --plot "$work/missing/c.svg"

expect 0 'the pole ends at (17[89]|18[0-2]) degrees and -?0\.0' "$examples/ilqr" --plot "$work/i.svg"

expect 0 'the car ends 0\.0[0-9]+ m' "$examples/mpc" --plot "$work/m.svg"
expect 0 '<svg.*steering.*</svg>' cat "$work/m.svg"
expect 0 'Ceres +cost [^ ]+ to ([0-9]+\.[0-9]{3}).*gradfuse +cost [^ ]+ to \1' \
  "$examples/bundle_adjustment" --points 1000 --plot "$work/a.svg"
expect 0 '<svg.*After adjustment.*</svg>' cat "$work/a.svg"

expect 0 'misses the letter by [12][0-9]%' "$examples/fluid" --steps 100 --plot "$work/f.svg"
expect 0 '<svg.*dye at the end.*</svg>' cat "$work/f.svg"
# Quadrature gives the means 0.0598, 1.99, 0.697 and 0.927.
expect 0 'rate 1 +mean 0\.0(59|60).*rate 10 +mean (1\.9[89]|2\.00).*alpha +mean 0\.(69|70).*beta +mean 0\.9[1-3]' \
  "$examples/hmc" --plot "$work/h.svg"
expect 0 '<svg.*pump 10.*</svg>' cat "$work/h.svg"

# The C program gets as many images right as the model that it was emitted from.
accuracy=$("$demo" --epochs 1 --emit "$work/model.o" | grep -Po 'accuracy \K[0-9.]+')
cc -std=c11 -Wall -Wextra -Werror -I"$work" -o "$work/classify" \
  "$(dirname "$0")/../examples/plain_c/main.c" "$work/model.o" -lm
right=$(paste <(gzip -dc "$data/t10k-labels-idx1-ubyte.gz" | od -An -v -j8 -tu1 -w1) \
  <(gzip -dc "$data/t10k-images-idx3-ubyte.gz" | "$work/classify") | awk '$1 == $2' | wc -l)
expect 0 '^-?[0-2]\s*$' echo $((right - ${accuracy/./}))
expect 1 'must be an IDX file' "$work/classify" <"$data/t10k-images-idx3-ubyte.gz"

# On the emulated GPU, the losses are those of the CPU.
paste <("$demo" --steps 20 --batch-size 16) \
  <(LD_LIBRARY_PATH=$examples/../tests/gpu "$demo" --steps 20 --batch-size 16 --device cuda) >"$work/losses"
expect 0 '^20\s*$' echo "$(awk '/^loss/ && ($2 - $4) ^ 2 < 1e-8' "$work/losses" | wc -l)"

# A run that is killed, once it has saved, resumes to the same bits.
expect 0 'epoch  4' "$demo" --epochs 4 --checkpoint "$work/whole"
"$demo" --epochs 4 --checkpoint "$work/resumed" >/dev/null &
until [[ -e $work/resumed ]] || ! kill -0 $!; do sleep 0.01; done
kill -KILL $! || true
wait || true
expect 0 'steps [0-9]+' "$demo" --epochs 4 --checkpoint "$work/resumed"
cmp "$work/whole" "$work/resumed"
expect 1 '"model.hidden.weight" must be' "$demo" --model cnn --checkpoint "$work/whole"

if [[ ${2:-} == mpi ]]; then
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  mpirun=(timeout 120 mpirun --oversubscribe)
  options=(--epochs 2 --batch-size 6000)
  alone=$("$demo" "${options[@]}" | grep -o 'epoch  2   loss [0-9]\.[0-9]\{3\}')
  expect 0 "$alone" "${mpirun[@]}" -n 2 "$demo" "${options[@]}"
  expect 1 'rank 1 differs from rank 0' "${mpirun[@]}" -n 1 "$demo" : -n 1 "$demo" --model cnn
  expect 1 'cannot be opened' "${mpirun[@]}" -n 1 "$demo" : -n 1 "$demo" --data "$work/none"
  expect 1 'rank 1 has ended' "${mpirun[@]}" -n 1 "$demo" --epochs 2 : -n 1 "$demo" --epochs 1
fi
