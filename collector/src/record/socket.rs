//! Abstract Unix sockets that carry whole messages, each with up to two descriptors.

use std::io::{IoSlice, IoSliceMut};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::Result;
use nix::sys::socket::{
    self, AddressFamily, Backlog, ControlMessage, MsgFlags, SockFlag, SockType, UnixAddr, sockopt,
};

fn open(flags: SockFlag) -> Result<OwnedFd> {
    socket::socket(AddressFamily::Unix, SockType::SeqPacket, SockFlag::SOCK_CLOEXEC | flags, None)
}

/// The socket does not block.
pub fn listen(name: &[u8]) -> Result<OwnedFd> {
    let socket = open(SockFlag::SOCK_NONBLOCK)?;
    socket::bind(socket.as_raw_fd(), &UnixAddr::new_abstract(name)?)?;
    socket::listen(&socket, Backlog::MAXALLOWABLE).map(|()| socket)
}

pub fn connect(name: &[u8]) -> Result<OwnedFd> {
    let socket = open(SockFlag::empty())?;
    socket::connect(socket.as_raw_fd(), &UnixAddr::new_abstract(name)?).map(|()| socket)
}

pub fn send(socket: &OwnedFd, message: &[u8], files: &[BorrowedFd<'_>]) -> Result<()> {
    let files = Vec::from_iter(files.iter().map(AsRawFd::as_raw_fd));
    let (message, rights) = ([IoSlice::new(message)], [ControlMessage::ScmRights(&files)]);
    let flags = MsgFlags::MSG_NOSIGNAL;
    socket::sendmsg::<()>(socket.as_raw_fd(), &message, &rights, flags, None).map(drop)
}

/// Returns the message's length, and the descriptors for which there was room.
pub fn receive(socket: &OwnedFd, buffer: &mut [u8]) -> Result<(usize, Vec<OwnedFd>)> {
    let (mut buffers, mut control) = ([IoSliceMut::new(buffer)], nix::cmsg_space!([RawFd; 2]));
    let (socket, flags) = (socket.as_raw_fd(), MsgFlags::MSG_CMSG_CLOEXEC);
    let length = socket::recvmsg::<()>(socket, &mut buffers, Some(&mut control), flags)?.bytes;
    // nix refuses to parse a list that was cut short, and so would leak the descriptors in it.
    let used = control.first_chunk().map_or(0, |&length| usize::from_ne_bytes(length));
    let numbers = control.get(size_of::<nix::libc::cmsghdr>()..used).unwrap_or_default();
    // SAFETY: the buffer was zeroed, and these sockets ask for no control message but descriptors.
    // So the kernel has just opened each of these for us.
    let own = |&number| unsafe { OwnedFd::from_raw_fd(RawFd::from_ne_bytes(number)) };
    Ok((length, numbers.as_chunks().0.iter().map(own).collect()))
}

pub fn peer_user(socket: &impl AsFd) -> Option<u32> {
    socket::getsockopt(socket, sockopt::PeerCredentials).ok().map(|peer| peer.uid())
}
