# cython: language_level=3, wraparound=False
"""Many isotropic filters on one sky; see filter_bank.h."""

cdef extern from "filter_bank.h" nogil:
    enum: FILTER_BANK_MAX_L
    ctypedef struct filter_bank:
        size_t lmax
        size_t mmax
        const double *alm
        const double *recurrence
        size_t filter_count
        const double *filters
    ctypedef struct ring_set:
        size_t count
        const double *theta
        const double *phi0
        const size_t *nphi
        int mirror

    int filter_bank_spectra(
        const filter_bank *bank, const ring_set *rings, size_t bins, double *spectra, int threads
    )

MAX_L = FILTER_BANK_MAX_L


def fill_spectra(
    const double complex[::1] alm,
    const double[:, ::1] recurrence,
    const double[:, ::1] filters,
    Py_ssize_t mmax,
    const double[::1] theta,
    const double[::1] phi0,
    const size_t[::1] nphi,
    bint mirror,
    double complex[:, :, ::1] spectra,
    int threads,
):
    """Fill [ring, bin, filter] with the input of each ring's real inverse FFT."""
    cdef Py_ssize_t lmax = filters.shape[1] - 1
    cdef Py_ssize_t count = theta.shape[0]
    cdef Py_ssize_t sides = 2 if mirror else 1
    cdef size_t bins = spectra.shape[1]
    cdef Py_ssize_t ring
    cdef int status
    if not (
        0 <= mmax <= lmax <= FILTER_BANK_MAX_L
        and recurrence.shape[1] == 2
        and alm.shape[0] == recurrence.shape[0] == (lmax + 1) * (lmax + 2) // 2
        and count == phi0.shape[0] == nphi.shape[0]
        and spectra.shape[0] == count * sides
        and spectra.shape[2] == filters.shape[0]
    ):
        raise ValueError("shapes differ")
    for ring in range(count):
        if not 0 < nphi[ring] < 2 * bins or nphi[ring] % 2:
            raise ValueError("a ring does not fit its bins")

    cdef filter_bank bank = filter_bank(
        lmax, mmax, <const double *> &alm[0], &recurrence[0, 0], filters.shape[0], &filters[0, 0]
    )
    cdef ring_set rings = ring_set(count, &theta[0], &phi0[0], &nphi[0], mirror)
    cdef double *output = <double *> &spectra[0, 0, 0]
    with nogil:
        status = filter_bank_spectra(&bank, &rings, bins, output, threads)
    if status:
        raise MemoryError
