# cython: language_level=3, wraparound=False
"""The dense algebra of a patch: covariance, Cholesky factor, templates and whitening.

Matrices are row-major and use their lower triangle, which LAPACK sees as an upper one.
"""

from pycore_kernels.radial_table cimport as_table, radial_table
from scipy.linalg.cython_blas cimport dtrsm, dtrsv
from scipy.linalg.cython_lapack cimport dpotrf


cdef extern from "radial.h" nogil:
    void radial_covariance(
        radial_table signal, radial_table noise, const double *noise_scale, const double *diagonal,
        const double *pixels, size_t n, double *matrix, int threads,
    )
    void radial_templates(
        radial_table profile, const double *centres, size_t count, const double *pixels, size_t n,
        double *templates, int threads,
    )


def fill_covariance(
    const double[:, ::1] signal,
    const double[:, ::1] noise,
    const double[::1] noise_scale,
    const double[::1] diagonal,
    const double[:, ::1] pixels,
    double[:, ::1] matrix,
    int threads,
):
    """Fill the lower triangle for the 3 x n pixels; see radial.h. `noise` may be None."""
    cdef Py_ssize_t n = pixels.shape[1]
    cdef radial_table signal_table = as_table(signal)
    cdef radial_table noise_table = radial_table(NULL, 0)
    if not (
        pixels.shape[0] == 3
        and n == matrix.shape[0] == matrix.shape[1] == diagonal.shape[0] == noise_scale.shape[0]
    ):
        raise ValueError("shapes differ")
    if noise is not None:
        noise_table = as_table(noise)

    with nogil:
        radial_covariance(
            signal_table, noise_table, &noise_scale[0], &diagonal[0], &pixels[0, 0], n,
            &matrix[0, 0], threads,
        )


def factorise(double[:, ::1] matrix):
    """Replace the matrix by its Cholesky factor, and say whether it was positive definite."""
    cdef int n = matrix.shape[0]
    cdef int status = 0
    if matrix.shape[1] != n:
        raise ValueError("shapes differ")
    with nogil:
        dpotrf(b"U", &n, &matrix[0, 0], &n, &status)
    return status == 0


def fill_templates(
    const double[:, ::1] profile,
    const double[:, ::1] centres,
    const double[:, ::1] pixels,
    double[:, ::1] templates,
    int threads,
):
    """Fill [centre, pixel] with the profile about each centre, at the 3 x n pixels."""
    cdef radial_table table = as_table(profile)
    if not (
        centres.shape[1] == pixels.shape[0] == 3
        and templates.shape[0] == centres.shape[0]
        and templates.shape[1] == pixels.shape[1]
    ):
        raise ValueError("shapes differ")

    with nogil:
        radial_templates(
            table, &centres[0, 0], centres.shape[0], &pixels[0, 0], pixels.shape[1],
            &templates[0, 0], threads,
        )


def solve(const double[:, ::1] factor, double[:, ::1] rows, bint transposed=False):
    """Multiply each row by the inverse of the factor, or of its transpose, in place."""
    cdef int n = factor.shape[0]
    cdef int count = rows.shape[0]
    cdef int step = 1
    cdef double one = 1
    cdef char operation = b"N" if transposed else b"T"
    if not n == factor.shape[1] == rows.shape[1]:
        raise ValueError("shapes differ")
    with nogil:
        if count == 1:
            dtrsv(b"U", &operation, b"N", &n, <double *> &factor[0, 0], &n, &rows[0, 0], &step)
        else:
            dtrsm(
                b"L", b"U", &operation, b"N", &n, &count, &one, <double *> &factor[0, 0], &n,
                &rows[0, 0], &n,
            )
