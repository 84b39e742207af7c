use super::demangle;

/// Each line has a mangled name, a space, and how it reads.
#[track_caller]
fn assert_read(lines: &str) {
    for (mangled, name) in lines.lines().filter_map(|line| line.trim().split_once(' ')) {
        assert_eq!(demangle(mangled).map(|function| function.name).as_deref(), Some(name), "{mangled}");
    }
}

#[test]
fn members_operators_and_what_the_compiler_adds() {
    assert_read(
        "_ZNKSt5arrayIcLm4EEixEm std::array<char, 4ul>::operator[](unsigned long) const
         _ZNSt10_Head_baseILm0EiLb0EEC1IiEEOT_ std::_Head_base<0ul, int, false>::_Head_base<int>(int&&)
         _ZNSdD0Ev std::basic_iostream<char, std::char_traits<char> >::~basic_iostream()
         _ZNSo5flushEv std::ostream::flush()
         _ZN1ICI21BEi I::I(int)
         _ZNK3BoxIiEcvT_IlEEv Box<int>::operator long<long>() const
         _ZNO12_GLOBAL__N_11AltIiEEbT_ (anonymous namespace)::A::operator< <int>(int) &&
         _Zli2_ky operator\"\" _k(unsigned long long)
         _ZN3RowB2v2C2Ev Row[abi:v2]::Row()
         _ZThn16_N1C1fEv non-virtual thunk to C::f()
         _ZTcv0_n24_v0_n32_N1C1fEv covariant return thunk to C::f()
         _ZTW2tlB5cxx11 TLS wrapper function for tl[abi:cxx11]
         _Z3sumi._omp_fn.0 sum(int) [clone ._omp_fn.0]",
    );
}

#[test]
fn types() {
    assert_read(
        "_Z1fPDoFviEM1PiM1AKFiiRERA3_A4_i f(void (*)(int) noexcept, int P::*, int (A::*)(int) const &, int (&) [3][4])
         _Z1fIA2_cEvRKT_ f<char [2]>(char const (&) [2])
         _Z1fIRiJEEvOT_DpT0_ f<int&>(int&)
         _Z1fIJiRdEEvDpOT_ f<int, double&>(int&&, double&)
         _Z2flDF32_DF64xDF16bDB17_ fl(_Float32, _Float64x, std::bfloat16_t, _BitInt(17))
         _Z2vvDv4_fCd vv(float __vector(4), double _Complex)",
    );
}

#[test]
fn return_types_and_constraints_are_skipped() {
    assert_read(
        "_ZSt4swapIiENSt9enable_ifIXsrSt6__and_IJSt6__not_ISt15__is_tuple_likeIT_EESt21is_move_constructibleIS4_ESt18is_move_assignableIS4_EEE5valueEvE4typeERS4_SE_ \
             std::swap<int>(int&, int&)
         _Z1fIiEN2ifIXsr2isIT_E5valueEE4typeES2_ f<int>(int)
         _Z1fIiEN2ifIXsr2isIT_EE5valueEE4typeES1_ f<int>(int)
         _Z4abbrITk3NumiJidEEDaT_DpOT0_ abbr<int, int, double>(int, int&&, double&&)
         _Z6thriceIlQaa3NumIT_EgtstS0_Li2EEDTplfp_fp_ES0_ thrice<long>(long)
         _Z2mkITtTpTyESt6vectorJiiEEDTtlT_IJiEEspfp_EEDpT0_ mk<std::vector, int, int>(int, int)
         _Z2eiUa9enable_ifILb1EEi ei(int)
         _ZSt12construct_atImJRKmEQaant20is_unbounded_array_vIT_ErqXgsnwcvPvLi0E_S2_pispcl7declvalIT0_EEEEEPS2_S5_DpOS4_ \
             std::construct_at<unsigned long, unsigned long const&>(unsigned long*, unsigned long const&)",
    );
}

#[test]
fn lambdas_modules_and_explicit_objects() {
    assert_read(
        "_ZZ4mainENKUlT_DpOT0_E2_clIiJiEEEDaS_S2_ main::{lambda(auto:1, auto:2&&...)#4}::operator()<int, int>(int, int&&) const
         _ZZ4mainENKUlTyRT_E_clIcEEDaS0_ main::{lambda<typename $T0>($T0&)#1}::operator()<char>(char&) const
         _ZNK2ilMUlvE_clEv il::{lambda()#1}::operator()() const
         _ZN3geoW6shapesW4flat4areaENS_S1_4DiskE geo::area@shapes.flat(geo::Disk@shapes.flat)
         _ZGIW3stdW6compat initializer for module std.compat
         _ZNH4Self3getIRS_EEiOT_i Self::get<Self&>(this Self&, int)",
    );
}

#[test]
fn functions_that_read_the_same_stay_apart() {
    for names in
        [["_Z1fIiEiv", "_Z1fIiElv"], ["_ZZ1fvEN1A1gEv", "_ZZ1fvEN1A1gE_0v"], ["_Z1fITk1AiEvv", "_Z1fITk1BiEvv"]]
    {
        let [first, second] = names.map(|name| demangle(name).unwrap());
        assert!(first.name == second.name && first != second, "{names:?}");
    }
}

#[test]
fn the_variants_of_a_constructor_are_one_function() {
    assert_eq!(demangle("_ZN1AC1Ev"), demangle("_ZN1AC4Ev"));
    assert_eq!(demangle("_ZZN1AD2EvENKUlvE_clEv"), demangle("_ZZN1AD4EvENKUlvE_clEv"));
}
