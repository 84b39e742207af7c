//! A tokio server on loopback, and its clients.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream};
use tokio::net::{TcpListener, TcpStream};

async fn serve(stream: TcpStream) -> std::io::Result<()> {
    let (mut stream, mut line) = (BufStream::new(stream), String::new());
    while stream.read_line(&mut line).await? > 0 {
        let mut words: Vec<_> = line.split_whitespace().map(str::to_uppercase).collect();
        words.sort();
        stream.write_all((words.join(" ") + "\n").as_bytes()).await?;
        stream.flush().await?;
        line.clear();
    }
    Ok(())
}

async fn ask(address: std::net::SocketAddr) -> std::io::Result<()> {
    let mut stream = BufStream::new(TcpStream::connect(address).await?);
    for round in 0..4000 {
        let line: String = (0..100).map(|word| format!("w{} ", (word * 7919 + round) % 1009)).collect();
        stream.write_all((line + "\n").as_bytes()).await?;
        stream.flush().await?;
        stream.read_line(&mut String::new()).await?;
    }
    Ok(())
}

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(serve(stream));
        }
    });
    for client in Vec::from_iter((0..16).map(|_| tokio::spawn(ask(address)))) {
        client.await??;
    }
    Ok(())
}
