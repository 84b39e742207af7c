//! The programs of the survey, as Debian 12 packages them.

pub struct Program {
    pub name: &'static str,
    /// A script, run once in a folder that has the files of `benches/workloads`.
    pub setup: &'static str,
    pub command: &'static str,
}

const fn program(name: &'static str, setup: &'static str, command: &'static str) -> Program {
    Program { name, setup, command }
}

/// Any large file serves as input.
const DATA: &str = "head -c 90M \"$(ls /usr/lib/*/libLLVM-*.so.1 | head -n 1)\" >data";

const POSTGRES: &str = r#"chmod 777 .; ln -s /usr/lib/postgresql/*/bin pg
echo '[ "$(id -u)" != 0 ] || exec setpriv --reuid postgres --regid postgres --clear-groups "$@"; exec "$@"' >as-user
sh as-user pg/initdb -D db
cat >queries.sql <<END
create temp table t as select n, md5(n::text) m, sqrt(n::numeric) r from generate_series(1, 300000) n
create index on t (m)
select left(a.m, 2), sum(a.r), count(distinct b.n) from t a join t b on a.n = b.n * 2 group by 1 order by 2 limit 1
END
echo 'exec sh as-user pg/postgres --single -F -D db postgres <queries.sql' >query"#;

const REDIS: &str = r#"cat >serve <<END
redis-server --port 0 --unixsocket socket --save '' &
until redis-cli -s socket ping 2>/dev/null; do kill -0 \$! || exit 1; sleep 0.1; done
redis-benchmark -s socket -q -n 150000 -P 32 -r 100000 -t set,get,lpush,zadd,hset,lrange_100
redis-cli -s socket shutdown
END"#;

const TOKIO: &str = r#"cargo init -q --vcs none --name echo server; cp echo.rs server/src/main.rs; cd server
cargo add -q tokio --features macros,net,io-util,rt-multi-thread; cargo build -q --release --target-dir target"#;

pub const PROGRAMS: [Program; 15] = [
    program("aes-gcm", "", "openssl speed -seconds 2 -bytes 8192 -evp aes-128-gcm"),
    program("openssl", "", "openssl speed -seconds 1 -bytes 8192 rsa2048 ecdhp256 sha512"),
    program("gmp", "gcc -O2 bignum.c -lgmp -o bignum", "./bignum"),
    program("openblas", "gcc -O2 matrices.c -lopenblas -o matrices", "./matrices"),
    program("x264", DATA, "x264 --quiet --demuxer raw --input-res 640x360 --frames 60 -o video.264 data"),
    program("zstd", DATA, "zstd -q -b3 -i1 data"),
    program("postgres", POSTGRES, "sh query"),
    program("redis", REDIS, "sh serve"),
    program("clang", "", "clang++ -std=c++20 -O2 -c patterns.cpp"),
    program("go", "GOCACHE=$PWD/cache go build -ldflags='-s -w' records.go", "./records"),
    program("node", "", "node --perf-basic-prof records.js"),
    program("jvm", "javac Records.java", "java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit Records"),
    program("musl", "musl-gcc -O2 words.c -o words", "./words"),
    program("musl-static", "musl-gcc -O2 -static -s words.c -o words", "./words"),
    program("tokio", TOKIO, "server/target/release/echo"),
];
