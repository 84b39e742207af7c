/* OpenBLAS's assembly kernels, in its own threads and in the caller's. */
#include <cblas.h>

enum { LARGEST = 400 };
static double a[LARGEST * LARGEST], b[LARGEST * LARGEST], product[LARGEST * LARGEST];

int main(void) {
    for (int index = 0; index < LARGEST * LARGEST; index++) a[index] = b[index] = index % 7;
    for (int round = 0; round < 150; round++)
        for (int size = 25; size <= LARGEST; size *= 2)
            for (int left = LARGEST / size * LARGEST / size; left > 0; left--) {
                cblas_dgemm(CblasRowMajor, CblasNoTrans, CblasTrans, size, size, size, 1, a, size, b, size, 0, product, size);
                cblas_dgemv(CblasRowMajor, CblasNoTrans, size, size, 1, a, size, b, 1, 0, product, 1);
            }
    return 0;
}
