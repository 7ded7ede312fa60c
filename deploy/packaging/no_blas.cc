// conda-forge's libggml links to a BLAS backend that needs 500 MB of MKL. Drover's packages ship
// this stub instead. ggml skips a null backend, and its CPU backend does the work.
extern "C" void* ggml_backend_blas_reg() { return nullptr; }
