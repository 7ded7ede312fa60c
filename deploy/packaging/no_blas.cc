// conda-forge's libggml is linked to a BLAS backend that needs 500 MB of MKL. A package has this in
// its place: ggml skips a backend that is null, and its CPU backend does that work.
extern "C" void* ggml_backend_blas_reg() { return nullptr; }
