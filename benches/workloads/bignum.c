/* GMP's assembly kernels, at sizes from schoolbook multiplication to the FFT. */
#include <gmp.h>

int main(void) {
    mpz_t a, b, product;
    gmp_randstate_t random;
    mpz_inits(a, b, product, NULL);
    gmp_randinit_default(random);
    for (int round = 0; round < 30; round++)
        for (unsigned long bits = 256; bits <= 1 << 20; bits *= 4)
            for (unsigned long left = (1 << 21) / bits; left > 0; left--) {
                mpz_urandomb(a, random, bits), mpz_urandomb(b, random, bits);
                mpz_mul(product, a, b), mpz_setbit(b, 0), mpz_tdiv_q(product, product, b);
                if (bits < 1 << 14) mpz_gcd(product, a, b);
            }
    return 0;
}
