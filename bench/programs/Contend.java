import java.io.*;
import java.net.*;
import java.util.*;
import java.util.concurrent.*;
import java.util.concurrent.atomic.*;
import java.util.concurrent.locks.*;

/** A service whose threads contend for a monitor, a lock and a spin lock, and its clients. */
public class Contend {
    static final int CLIENTS = 4, UPDATES = 500;
    static final Map<Integer, Long> table = new HashMap<>();
    static final Lock lock = new ReentrantLock();
    static final AtomicBoolean busy = new AtomicBoolean();
    static long locked, spun, spins;

    static void update(int key) {
        synchronized (table) {
            table.merge(key, 1L, Long::sum);
        }
        lock.lock();
        locked++;
        lock.unlock();
        long turns = 0;
        for (; !busy.compareAndSet(false, true); turns++) Thread.onSpinWait();
        spun++;
        spins += turns;
        busy.set(false);
    }

    static Void serve(ServerSocket listener) throws IOException {
        try (Socket socket = listener.accept()) {
            while (socket.getInputStream().read() >= 0) {
                for (int key = 0; key < UPDATES; key++) update(key);
                socket.getOutputStream().write(1);
            }
        }
        return null;
    }

    static Void ask(int port, int requests) throws IOException {
        try (Socket socket = new Socket(InetAddress.getLoopbackAddress(), port)) {
            for (int i = 0; i < requests; i++) {
                socket.getOutputStream().write(1);
                socket.getInputStream().read();
            }
        }
        return null;
    }

    public static void main(String[] arguments) throws Exception {
        int requests = Integer.parseInt(arguments[0]);
        ServerSocket listener = new ServerSocket(0, CLIENTS, InetAddress.getLoopbackAddress());
        List<Callable<Void>> jobs = new ArrayList<>();
        for (int i = 0; i < CLIENTS; i++) {
            jobs.add(() -> serve(listener));
            jobs.add(() -> ask(listener.getLocalPort(), requests));
        }
        ExecutorService pool = Executors.newCachedThreadPool();
        for (Future<Void> job : pool.invokeAll(jobs)) job.get();
        pool.shutdown();
        long merged = table.values().stream().mapToLong(it -> it).sum();
        System.out.println("updates " + Math.min(merged, Math.min(locked, spun)));
        System.out.println("it spun for " + spins + " turns");
    }
}
